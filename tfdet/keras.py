"""Detectors as Keras models. Importing this lets `keras.saving.load_model` open their `.keras` files."""

from importlib import import_module

from tfdet import runtime

runtime.start()
import_module("tfdet.models.registry")
