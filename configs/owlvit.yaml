# OWL-ViT, whose class and box heads learn from your labels while the rest stays as it was downloaded (613 MB).
base: null
adapt: true
input: {min_size: 768, max_size: 768, rounding: owlvit, autocontrast: true}
model: {type: owlvit}
train:
  batch_size: 4
  optimizer: adamw
  learning_rate: 0.0001
  weight_decay: 0
  warmup_steps: 20
  warmup_start: 0.05
  decay: cosine
  clip_norm: 1
  validations: 3
detect:
  score_floor: 0.01
