# The small MEGA, and the default for clips. Its sizes are in single_frame.yaml.
base: single_frame
model: {type: mega}
train: {rival: single_frame}
