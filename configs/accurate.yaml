# For the best result from few labels, given more time and a 613 MB download. OWL-ViT's heads are trained, and then a
# longer Faster R-CNN. The run keeps whichever is better on validation.
base: faster_rcnn
train:
  rival: owlvit
  effort: 1.3
