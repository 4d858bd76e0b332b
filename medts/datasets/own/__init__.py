"""The `folder` source: a local directory of recordings, with a label sheet or wave annotations."""
