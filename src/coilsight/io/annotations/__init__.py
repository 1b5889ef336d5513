"""Labels of images, in the formats that annotation tools write."""
