"""A Levenberg-Marquardt finish, after 3DGS-LM (Höllein et al., 2024)."""
