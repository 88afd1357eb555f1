# A small TACMT for any phrase data, sized for a laptop's CPU.
task: grounding
data:
  image_size: 320
  phrases_per_image: 3
augment:
  flips: true
  quarter_turns: true
model:
  backbone: {depth: 18, vd: false, pretrained: timm/resnet18.tv_in1k}
  text: {pretrained: sentence-transformers/all-MiniLM-L6-v2, dropout: 0}
  width: 96
  heads: 4
  feed_forward: 256
  fusion_depth: 1
  decoder_layers: 3
  max_keys: 100
  dropout: 0
  selection_loss: true
train:
  steps: 2000
  batch_size: 4
  rate: 0.0007
  weight_decay: 0.05
  clip_norm: 5
  warmup_steps: 100
  frozen: [backbone/*, bert/*]
  evaluate_every: 500
  checkpoint_every: 250
