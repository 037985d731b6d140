"""Carrying out a plan: fetch, unpack, build, smoke-test and publish."""
