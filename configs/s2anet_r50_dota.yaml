# S2ANet, ResNet-50: MMRotate's 12-epoch recipe for DOTA-v1.0, on train + val.
task: detection
data:
  train_splits: [train, val]
  tile_size: 1024
  overlap: 200
  empty_tiles: false
augment:
  flips: true
  min_visible: 0.7
  ignore_cut: false
model:
  backbone: {depth: 50, pretrained: timm/resnet50.tv_in1k}
  sea: false
  hqfpn: false
  max_iou_hq: false
  cells_per_level: 2000
  max_detections: 2000
train:
  epochs: 12
  batch_size: 2
  device_batch: 2
  optimizer: sgd
  rate: 0.0025
  rate_batch: 2
  weight_decay: 0.0001
  clip_norm: 35
  schedule: drops
  drop_epochs: [8, 11]
  warmup_steps: 500
  warmup_from: 0.3333333333
  frozen: [backbone/stem*, backbone/layer1_*]
