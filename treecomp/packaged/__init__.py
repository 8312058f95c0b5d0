"""What runs within a packaged model. `exporters/vendoring.py` copies it into the wheel, with all that it imports."""
