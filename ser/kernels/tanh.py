"""The kernels' tanh: a minimax fit up to LIMIT, with a relative error of 1e-6.

tanh(x) = SCALE * x * (LINEAR + (x⁴ + P1 x² + P0) / (x⁶ + Q2 x⁴ + Q1 x² + Q0))
"""

LIMIT, SCALE, LINEAR = 7.0, 11.84917452612702, 0.0023420978054879567
P1, P0 = 64.79794756351836, 569.8725506838864
Q2, Q1, Q0 = 146.9032211095115, 3170.835634740664, 6945.271134989385
