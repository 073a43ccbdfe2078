# The small default: a ResNet-18 with a narrow pyramid, for a laptop and a few hundred images.
# Input size, crops, anchors, counts, the number of steps and how the backbone learns are left out, for the data to decide.
base: null
adapt: true
input:
  antialias: true
  autocontrast: true
augment:
  zoom: 0.4
  mosaic: 0.5
  colour: 0.2
model:
  backbone: {name: resnet18, weights: imagenet}
  neck: {channels: 96, max_level: 5, norm: group}
  roi: {samples: 1, canonical_size: 128, width: 256, probe: true}
  shared_deltas: true
loss:
  rpn: {positive_iou: 0.55, samples: 128, balance_classes: true, box_beta: 0, box_weight: 2}
  roi: {positive_fraction: 0.5, balance_classes: true, box_beta: 0}
  jittered_boxes: 8
train:
  batch_size: 2
  optimizer: adamw
  learning_rate: 0.001
  weight_decay: 0.05
  warmup_steps: 20
  warmup_start: 0.05
  decay: cosine
  clip_norm: 5
  average: 0.1
detect:
  passes: 2
  score_floor: 0.01
  nms_iou: 0.8
  soft_nms: 0.35
