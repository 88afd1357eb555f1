# TACMT, ResNet-50-vd and BERT-base: the paper's 90-epoch recipe for SARVG1.0.
task: grounding
data:
  image_size: 512
augment:
  shrink_to: [0.625, 0.6875, 0.75, 0.8125, 0.875, 0.9375, 1.0] # 320, 352, ... 512 pixels
model:
  variant: paper
  # The paper starts from RT-DETR's backbone. These ImageNet weights, of one design, stand in.
  backbone: {depth: 50, vd: true, pretrained: timm/resnet50d.ra2_in1k}
  text: {pretrained: google-bert/bert-base-uncased}
train:
  epochs: 90
  batch_size: 20
  device_batch: 2
  optimizer: adamw
  rate: 0.0001
  weight_decay: 0.0001
  clip_norm: 0.1
  schedule: drops
  drop_epochs: [60]
  rate_factors: {backbone/*: 0.1, fusion/*: 0.1, bert/*: 0.1}
  frozen: [backbone/*/norm/*]
  frozen_at_first: [backbone/*, bert/*]
  thaw_epoch: 10
