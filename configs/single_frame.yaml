# The small Faster R-CNN on each frame alone: the baseline for the other small video recipes, and their base.
base: faster_rcnn
augment: {scale: 0.1, zoom: 0, mosaic: 0}
model:
  type: single_frame
  roi: {probe: false}
  relation: {heads: 4, start: tracking}
  flow: {width: 12, embedding: 32}
train:
  optimizer: sgd
  learning_rate: 0.02
  average: 0
  # Neighbouring frames are nearly the same picture, so a few clips are too little to retrain a backbone on.
  frozen_stages: 5
  validations: 2
  flow_steps: 600
  flow_rate: 0.01
  supports: {memory: 1, pool: 1, gradients: false, with_key: true}
detect: {passes: 1, nms_iou: 0.5, soft_nms: 0}
video:
  window: 13
  pool: 8
  memory: 12
  support_proposals: 24
  top_proposals: 12
  span: 500
