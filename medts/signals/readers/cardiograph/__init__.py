"""The formats of cardiographs. Each reader returns the rhythm strip, and reads no patient field."""
