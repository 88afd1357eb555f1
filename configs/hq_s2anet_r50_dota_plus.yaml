# HQ-S2ANet, ResNet-50, with what helped the small detector. Unmeasured at this size.
base: hq_s2anet_r50_dota
data:
  empty_tiles: true
  favour_busy_tiles: true
augment:
  quarter_turns: true
  zoom: 1.3
  min_visible: 0.6
  ignore_cut: true
model:
  head_norm: true
  anchor_scale: 3
  positive_share: 0.75
  iou_loss_weight: 2
  box_loss_weight: 0.3
  smooth_angles: true
  iou_scores: true
  cells_per_level: null
  max_detections: null
train:
  batch_size: 8
  optimizer: muon
  rate: 0.0005
  rate_batch: null
  weight_decay: 0.05
  clip_norm: 5
  schedule: cosine
  drop_epochs: []
  warmup_from: 0
  rate_factors: {backbone/*: 0.2}
