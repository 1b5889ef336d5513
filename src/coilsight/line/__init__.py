"""The live line: camera sources, coils, alarms and recording."""
