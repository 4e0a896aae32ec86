"""Prices order lines with a kernel for one line, whose rates come from the order or customer."""

import bitgrove as bg


@bg.kernel
def charge(price, discount, vat):
    """A line's saving, tax and total."""
    saving = price * discount
    tax = (price - saving) * vat
    return bg.stack([saving, tax, price - saving + tax])


@bg.kernel
def rates(loyalty, coupon, vat):
    """An order's rates, from percentages. Only the better discount applies."""
    return {"discount": bg.maximum(loyalty, coupon) / 100, "vat": vat / 100}


@bg.kernel
def invoice(customers):
    orders = customers.orders
    terms = rates(loyalty=customers.loyalty, coupon=orders.coupon, vat=customers.vat)
    gross = charge(price=orders.prices, **terms)[..., 2]
    return {"lines": gross, "due": gross.sum().sum()}


customers = [
    {
        "loyalty": 10,
        "vat": 20,
        "orders": [{"coupon": 0, "prices": [25.0, 10.0]}, {"coupon": 25, "prices": [48.0]}],
    },
    {"loyalty": 0, "vat": 7, "orders": [{"coupon": 0, "prices": [100.0]}]},
]
out = invoice(customers)
for orders, due in zip(out["lines"].tolist(), out["due"], strict=True):
    print([[round(line, 2) for line in order] for order in orders], f"{due:.2f}")
