"""transformers' contenders for benchmarks/owlvit.py. Neither is charged for NMS, which transformers does not do."""

import torch
from PIL import Image
from transformers import OwlViTForObjectDetection, OwlViTProcessor
from transformers.models.owlvit.modeling_owlvit import OwlViTObjectDetectionOutput

from benchmarks.speed import worker

NAME = "google/owlvit-base-patch32"


def shipped(photo, square, classes, precision):
    """As its documentation shows, which encodes the text again for each image."""
    processor, model, text = _load(classes, precision)
    _take_turns(processor, model, lambda pixels: model(pixel_values=pixels, **text), photo, square)


def tuned(photo, square, classes, precision):
    processor, model, text = _load(classes, precision)
    with torch.inference_mode():
        queries = model.owlvit.get_text_features(**text).pooler_output[None]

    def network(pixels):
        feature_map = model.image_embedder(pixels)[0]
        features = feature_map.flatten(1, 2)
        logits = model.class_predictor(features, queries)[0]
        return OwlViTObjectDetectionOutput(logits=logits, pred_boxes=model.box_predictor(features, feature_map))

    _take_turns(processor, model, network, photo, square)


def _load(classes, precision):
    processor = OwlViTProcessor.from_pretrained(NAME)
    model = OwlViTForObjectDetection.from_pretrained(NAME, dtype=getattr(torch, precision), attn_implementation="sdpa")
    return processor, model, processor(text=[[f"a photo of a {name}" for name in classes]], return_tensors="pt")


def _take_turns(processor, model, network, photo, square):
    @torch.inference_mode()
    def run(path):
        picture = Image.open(path).convert("RGB")
        outputs = network(processor(images=picture, return_tensors="pt").pixel_values.to(model.dtype))
        processor.post_process_grounded_object_detection(outputs, target_sizes=[picture.size[::-1]])
        return outputs

    def details():
        outputs = run(square)
        centres, sides = (768 * outputs.pred_boxes[0].float()).split(2, dim=1)
        boxes = torch.cat([centres - sides / 2, centres + sides / 2], dim=1)
        return {"boxes": boxes.tolist(), "scores": outputs.logits[0].float().sigmoid().tolist()}

    worker.take_turns(lambda: run(photo), details)


if __name__ == "__main__":
    worker.run({"shipped": shipped, "tuned": tuned})
