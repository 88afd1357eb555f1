# A tiny HQ-S2ANet on generated scenes: a few minutes on a CPU, with no download.
task: detection
data:
  generated: {}
  tile_size: 128
  overlap: 64
augment:
  flips: true
  quarter_turns: true
model:
  backbone: {depth: 10, width: 16, train_norm: true}
  channels: 32
  anchor_scale: 3
  positive_share: 0.75
  iou_loss_weight: 2
train:
  steps: 400
  batch_size: 8
  rate: 0.003
  clip_norm: 10
  warmup_steps: 50
  evaluate_every: 200
