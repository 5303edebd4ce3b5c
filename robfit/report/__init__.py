"""What a comparison shows, read from its results through their public calls, and the formats that carry it."""
