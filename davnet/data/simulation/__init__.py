"""Simulated rooms, seen from one depth camera, for the demo and for experiments."""

from davnet.data.simulation.room import simulate_room, simulate_rooms

__all__ = ["simulate_room", "simulate_rooms"]
