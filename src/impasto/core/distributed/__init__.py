"""The process group, over Gloo and NCCL."""
