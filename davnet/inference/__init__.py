"""The one path from a scan to its detections, which predicting, scoring, viewing and exporting all take."""
