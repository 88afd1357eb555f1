# A small TACMT for any phrase data, sized for a laptop's CPU.
task: grounding
data:
  image_size: 320
  phrases_per_image: 4
  favour_busy_images: true
augment:
  flips: true
  quarter_turns: true
model:
  backbone: {depth: 18, vd: false, pretrained: timm/resnet18.tv_in1k}
  text: {pretrained: sentence-transformers/all-MiniLM-L6-v2, dropout: 0}
  width: 64
  heads: 4
  feed_forward: 256
  fusion_depth: 1
  train_fusion_norm: false # four images give noisy statistics
  decoder_layers: 2
  max_keys: 25
  dropout: 0
  selection_loss: true
  proposals: true
  coarse_text: true
train:
  steps: 3000
  batch_size: 4
  optimizer: muon
  rate: 0.004
  weight_decay: 0.05
  clip_norm: 5
  warmup_steps: 50
  frozen: [backbone/*, bert/*]
  evaluate_every: 750
  checkpoint_every: 250
