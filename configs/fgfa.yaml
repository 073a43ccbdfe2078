# The small FGFA. Its FlowNetS is a fifth as wide as the paper's, and first learns from synthetic motion.
base: single_frame
model: {type: fgfa}
video: {window: 9, span: 100}
train: {rival: single_frame}
