# The small Faster R-CNN on each frame alone: the baseline for the other small video recipes, and their base.
base: faster_rcnn
# A few clips show each class in one light, which a detector would take for a sign of that class.
augment: {zoom: 0.25, mosaic: 0.8, colour: 0.3, tint: 0.3}
model:
  type: single_frame
  roi: {probe: false}
  relation: {heads: 4, start: tracking, stillness: true}
  flow: {width: 12, embedding: 32}
train:
  validations: 2
  validated_frames: 400
  flow_steps: 600
  flow_rate: 0.01
  supports: {memory: 1, pool: 1, gradients: false, with_key: true}
detect: {passes: 1}
video:
  window: 13
  pool: 8
  memory: 12
  support_proposals: 24
  top_proposals: 12
  span: 500
