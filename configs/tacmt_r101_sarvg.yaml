# TACMT, ResNet-101-vd and BERT-base: the same recipe with the deeper backbone.
base: tacmt_r50_sarvg
model:
  backbone: {depth: 101, pretrained: timm/resnet101d.ra2_in1k}
