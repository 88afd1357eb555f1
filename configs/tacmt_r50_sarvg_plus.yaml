# TACMT, ResNet-50-vd and BERT-base, with what helped the small model. Unmeasured at this size.
base: tacmt_r50_sarvg
data:
  phrases_per_image: 4
  favour_busy_images: true
augment:
  flips: true
  quarter_turns: true
  shrink_to: []
model:
  selection_loss: true
train:
  optimizer: muon
  rate: 0.0005
  weight_decay: 0.05
  clip_norm: 5
  schedule: cosine
  drop_epochs: []
  warmup_epochs: 1
  rate_factors: {backbone/*: 0.2, fusion/*: 1}
  frozen: [backbone/*/norm/*, bert/*]
  frozen_at_first: []
  thaw_epoch: 0
