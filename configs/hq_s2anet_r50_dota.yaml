# HQ-S2ANet, ResNet-50: the paper's 20-epoch recipe for DOTA-v1.0, scored on val.
base: s2anet_r50_dota
data:
  train_splits: [train]
model:
  sea: true
  hqfpn: true
  max_iou_hq: true
  constant_factor: 0.6
train:
  epochs: 20
  warmup_steps: 0
  warmup_epochs: 1
  drop_epochs: [16, 19] # the paper does not say; S2ANet's drops are as far from the end
