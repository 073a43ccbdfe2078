"""The second stage: from proposals to detections. `config.parts.ROI_HEADS` lists the kinds."""
