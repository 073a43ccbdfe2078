# Faster R-CNN with ResNet-50 and a feature pyramid on COCO 2017, on detectron2's "1x" schedule.
#
# NOT TRAINED HERE: the tests run it for a few steps, and nothing more.
# Starting weights: timm/resnet50.a1_in1k.
# Published score (quoted): AP 37.9 on val2017 (detectron2's model zoo, faster_rcnn_R_50_FPN_1x).
# Departures:
#   - The backbone's kernels are rescaled on loading (docs/reference/training.md), so train.backbone_rate may need lowering.
#   - That run starts from the MSRA ResNet-50, which has its stride on the 1x1 convolution.
#   - The short side varies evenly from 640 to 960, once per batch; there it is one of 640 to 800, per image.
#   - Anchors are centred in their cells, and RoIAlign takes 2x2 samples per bin where detectron2 adapts the count.
#   - Background inside a crowd is left out of the loss; there it counts as background.
base: null
input: {min_size: 800, max_size: 1333}
augment: {flip: true, scale: 0.2}
model:
  backbone: {name: resnet50, weights: timm/resnet50.a1_in1k}
  neck: {type: fpn, channels: 256}
loss:
  rpn: {box_beta: 0}
  roi: {box_beta: 0}
  proposals: 1000
train:
  steps: 90000
  batch_size: 16
  learning_rate: 0.02
  warmup_steps: 1000
  decay: step
  drops: [0.66666, 0.88888]  # steps 60,000 and 80,000
  save_minutes: 15
