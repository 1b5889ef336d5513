"""The geometry that the network, its training and its use must agree on."""

STRIDE_PX = 16
"""The network scores every cell of this size, and gives it a box."""

ALIGN_PX = 32
"""The coarsest stride. The sides of whatever goes into the network are multiples of it."""

CONTEXT_PX = 64
"""The network is shown this much beyond the cells that it is asked about."""

REACH_PX = 160
"""A cell's box ends this far from it at most. Longer defects are found in pieces, and joined."""

PATCH_PX = 240
"""A smaller image is a cutting from the strip: its borders mean nothing, and it shows no strip edge."""

LEAST_BOX_PX = 12
"""Smaller boxes are compared as if they had this size, since one pixel would swing their overlap."""
