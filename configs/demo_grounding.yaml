# A tiny TACMT on generated scenes and rule-made phrases: a few minutes on a CPU, with no download.
task: grounding
data:
  generated: {}
  image_size: 128
  phrases_per_image: 5
augment:
  flips: true
  quarter_turns: true
model:
  backbone: {depth: 10, width: 16, train_norm: true}
  text: {width: 32, layers: 1, dropout: 0}
  width: 32
  heads: 2
  feed_forward: 64
  fusion_depth: 1
  decoder_layers: 2
  max_keys: 16
  dropout: 0
  selection_loss: true
train:
  steps: 600
  batch_size: 8
  rate: 0.003
  clip_norm: 5
  warmup_steps: 50
  evaluate_every: 300
