"""The formats that carry a report, and the files and streams that receive them."""
