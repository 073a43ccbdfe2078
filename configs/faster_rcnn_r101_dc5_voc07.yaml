# Single-level Faster R-CNN with ResNet-101 on VOC 2007, on the schedule of jwyang/faster-rcnn.pytorch.
# Give --data the VOCdevkit folder, or its VOC2007.
#
# NOT TRAINED HERE: the tests run it for a few steps, and nothing more.
# Starting weights: timm/resnet101.a1_in1k.
# Published score (quoted): 75.2 on VOC 2007 test, 11-point (that project's README: Res-101, batch size 16).
# Departures:
#   - The backbone's kernels are rescaled on loading (docs/reference/training.md), so train.backbone_rate may need lowering.
#   - That run starts from the MSRA ResNet-101, and has no warm-up.
#   - It applies C5 to each region. Here a dilated C5 runs once on the whole image, and two dense layers follow.
#   - Anchors that cross the image's border are trained on.
#   - It is scored on the test split once, at the end, so that the split chooses nothing.
base: null
data: {train_split: VOC2007/trainval, val_split: VOC2007/test}
input: {min_size: 600, max_size: 1000}
model:
  backbone: {name: resnet101, weights: timm/resnet101.a1_in1k}
  neck: {type: dilated_c5, channels: 256}
  anchors: {sizes: [128, 256, 512]}
  rpn: {channels: 512}
loss:
  roi: {samples: 128, box_beta: 1}
  candidates: 12000
train:
  steps: 6260  # 10 epochs of 5,011 images and their mirror images
  batch_size: 16
  learning_rate: 0.01
  warmup_steps: 100
  decay: step
  drops: [0.8]
  validations: 1
  save_minutes: 15
detect: {candidates: 6000, proposals: 300, nms_iou: 0.3, score_floor: 0.001}
