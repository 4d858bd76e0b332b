"""Recordings: their readers, channel names, units, filters and waves."""
