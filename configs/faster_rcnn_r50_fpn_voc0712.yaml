# Faster R-CNN with ResNet-50 and a feature pyramid on VOC 2007 and 2012, on MMDetection's schedule of 12 epochs.
# Give --data the VOCdevkit folder.
#
# NOT TRAINED HERE: the tests run it for a few steps, and nothing more.
# Starting weights: timm/resnet50.a1_in1k.
# Published score (quoted): 79.5 on VOC 2007 test, 11-point (MMDetection 2, faster_rcnn_r50_fpn_1x_voc0712).
# Departures:
#   - The backbone's kernels are rescaled on loading (docs/reference/training.md), so train.backbone_rate may need lowering.
#   - That run starts from torchvision's ResNet-50, and has no warm-up.
#   - Anchors are centred in their cells, and RoIAlign takes 2x2 samples per bin where MMDetection adapts the count.
#   - It is scored on the test split once, at the end, so that the split chooses nothing.
base: null
data: {train_split: trainval, val_split: VOC2007/test}
input: {min_size: 600, max_size: 1000}
model:
  backbone: {name: resnet50, weights: timm/resnet50.a1_in1k}
  neck: {type: fpn, channels: 256}
loss:
  rpn: {box_beta: 0}
  roi: {box_beta: 0}
  proposals: 1000
train:
  steps: 12420  # 12 epochs of 16,551 images
  batch_size: 16
  learning_rate: 0.01
  warmup_steps: 100
  decay: step
  drops: [0.75]
  validations: 1
  save_minutes: 15
