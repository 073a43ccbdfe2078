"""The part of Label Studio's API that the backend uses, for one project. test_real.py checks the real one."""

import io
import json
import re
from email import message_from_bytes

import numpy as np
from lxml import etree
from PIL import Image

LEGACY_TOKEN, PERSONAL_TOKEN = "0123456789abcdef", "head.claims.signature"
SIZE = (40, 30)


def picture(seed, size=SIZE):
    """A PNG of blotches, unlike that of any other seed."""
    file, blotches = io.BytesIO(), np.random.default_rng(seed).integers(0, 256, (6, 8), np.uint8)
    Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC).save(file, "PNG")
    return file.getvalue()


def box(label, x=25):
    value = {"x": x, "y": 10, "width": 50, "height": 40, "rectanglelabels": [label]}
    return {"type": "rectanglelabels", "from_name": "label", "to_name": "image", "value": value}


def annotation(*regions, **fields):
    return {"id": 1, "result": list(regions), "was_cancelled": False, "ground_truth": False} | fields


class FakeLabelStudio:
    def __init__(self):
        self.project = None
        self.tasks, self.backends, self.files, self.redirects, self.fetched = [], [], {}, {}, []
        self.access, self.longest_page, self.is_uploader = "first", 1000, True

    def create(self, title, labels):
        tag = {"type": "RectangleLabels", "to_name": ["image"], "inputs": [{"type": "Image", "value": "image"}]}
        self.project = {"id": 1, "title": title, "created_at": "today", "model_version": "", "description": ""}
        self.project["parsed_label_config"] = {"label": tag | {"labels": labels}}

    def add(self, *annotations, image=None, content=None):
        """A task, by default of a new upload."""
        number = len(self.tasks) + 1
        image = image or f"/data/upload/1/{number}.png"
        self.files[image.removeprefix("/data/local-files/?d=")] = content or picture(number)
        self.tasks.append({"id": number, "data": {"image": image}, "annotations": annotations, "predictions": []})
        return self.tasks[-1]

    def label(self, count, label="cat"):
        return [self.add(annotation(box(label))) for _ in range(count)]

    def answer(self, request):
        if request.path == "/api/token/refresh/":
            return (
                (200, {"access": self.access}) if json.loads(request.body)["refresh"] == PERSONAL_TOKEN else (401, {})
            )
        if request.headers["Authorization"] not in (f"Token {LEGACY_TOKEN}", f"Bearer {self.access}"):
            return 401, {}
        if request.path.startswith("/api/"):
            return self._api(request)
        self.fetched.append(name := request.query.get("d", request.path))
        if name in self.redirects:
            return 302, b"", {"Location": self.redirects[name]}
        return (200, self.files[name]) if name in self.files else (404, {})

    def _api(self, request):
        body = json.loads(request.body) if request.headers["Content-Type"] == "application/json" else None
        match request.method, request.path.removeprefix("/api/"):
            case "GET", "projects/":
                return 200, {"results": [self.project] if self.project else [], "next": None}
            case "POST", "projects/":
                self.create(body["title"], etree.fromstring(body["label_config"]).xpath("//Label/@value"))
                return 201, self.project
            case "GET" | "PATCH", "projects/1/":
                self.project |= body or {}
                return 200, self.project
            case "GET", "projects/1/file-uploads":
                return 200, [{"file": name} for name in self.files if self.is_uploader]
            case "POST", "projects/1/import":
                form = message_from_bytes(
                    f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.body
                )
                for part in form.get_payload():
                    self.add(image=f"/data/upload/1/8e0f-{part.get_filename()}", content=part.get_payload(decode=True))
                return 201, {}
            case "POST", "projects/1/import/predictions":
                for prediction in body:
                    self.tasks[prediction["task"] - 1]["predictions"].append(prediction)
                return 201, {}
            case "GET", "tasks/":
                return self._page(request.query)
            case "POST", route if found := re.fullmatch(r"tasks/(\d+)/annotations/", route):
                self.tasks[int(found[1]) - 1]["annotations"] += (annotation(*body["result"]),)
                return 201, {}
            case "GET", "ml/":
                return 200, self.backends
            case "POST", "ml/":
                # It stores the backend, and is then refused its own subscription to a private address.
                self.backends.append(body | {"id": len(self.backends) + 1})
                return 403, {"detail": "URL resolves to a reserved network address"}
            case "PATCH", route if re.fullmatch(r"ml/\d+", route):
                self.backends[int(route[3:]) - 1].update(body)
                return 200, {}
        return 404, {}

    def _page(self, query):
        def included(fields):
            return {name: fields[name] for name in query["include"].split(",") if name in fields}

        page, size = int(query["page"]), min(int(query["page_size"]), self.longest_page)
        tasks = self.tasks[(page - 1) * size : page * size]
        if page > 1 and not tasks:
            return 404, {}
        tasks = [included(task | {"annotations": [*map(included, task["annotations"])]}) for task in tasks]
        return 200, {"tasks": tasks, "total": len(self.tasks)}
