"""Peer-to-peer online personalized mean estimation."""
