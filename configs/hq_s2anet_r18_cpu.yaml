# A small HQ-S2ANet for any detection data, sized for a laptop's CPU.
task: detection
data:
  tile_size: 512
  overlap: 128
augment:
  flips: true
  crop: 256
  zoom: 1.3
  min_visible: 0.6
model:
  backbone: {depth: 18, pretrained: timm/resnet18.tv_in1k}
  channels: 64
  max_keys: 64
  anchor_scale: 3
  positive_share: 0.75
  iou_loss_weight: 2
  iou_scores: true
train:
  steps: 5000
  batch_size: 4
  rate: 0.001
  weight_decay: 0.05
  clip_norm: 10
  warmup_steps: 100
  rate_factors: {backbone/*: 0.2}
  frozen: [backbone/stem*, backbone/layer1_*]
  evaluate_every: 500
  checkpoint_every: 250
