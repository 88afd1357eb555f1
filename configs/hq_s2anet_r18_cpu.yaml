# A small HQ-S2ANet for any detection data, sized for a laptop's CPU.
task: detection
data:
  tile_size: 512
  overlap: 128
  scale: null # from the objects' sizes
  favour_busy_tiles: true
augment:
  flips: true
  crop: 192
  zoom: 1.3
  min_visible: 0.6
model:
  backbone: {depth: 18, pretrained: timm/resnet18.tv_in1k}
  channels: 64
  max_keys: 64
  head_norm: true
  anchor_scale: 3
  positive_share: 0.75
  iou_loss_weight: 2
  box_loss_weight: 0.3
  smooth_angles: true
  iou_scores: true
train:
  epochs: null # with no `steps` either: from the number of objects
  batch_size: 6
  optimizer: muon
  rate: 0.002
  weight_decay: 0.05
  clip_norm: 5
  warmup_steps: 100
  rate_factors: {backbone/*: 0.2}
  # The last stage holds three quarters of the weights, and is the dearest to update.
  frozen: [backbone/stem*, backbone/layer1_*, backbone/layer4_*]
  evaluate_every: 1000
  checkpoint_every: 250
