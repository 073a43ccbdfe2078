# The small RDN, with the advanced stage. Its sizes are in single_frame.yaml.
base: single_frame
model: {type: rdn}
train: {rival: single_frame}
