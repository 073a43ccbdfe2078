"""Linking any detector's boxes into tracks, offline and online, and counting them. No TensorFlow here."""
