# The small default with Cascade R-CNN's three stages, for boxes that must fit closely.
base: faster_rcnn
model:
  roi: {type: cascade}
