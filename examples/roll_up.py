"""Totals up three levels of ragged lists, with an import and a record for each customer."""

import pyarrow as pa

import bitgrove as bg


@bg.kernel
def subtotal(lines):
    return (lines.price * lines.quantity).sum()


@bg.kernel
def report(customers):
    orders = subtotal(lines=customers.orders.lines)
    spent = orders.sum()
    return bg.record(
        name=customers.name,
        spent=spent,
        largest=orders.max(),
        tier=bg.when(spent > spent.mean()).then("gold").otherwise("plain"),
    )


def order(*lines):
    return {"lines": [{"price": price, "quantity": quantity} for price, quantity in lines]}


table = pa.table(
    {
        "name": ["north", "south", "west"],
        "orders": [[order((2.5, 4), (10.0, 1)), order((5.0, 1))], [], [order((1.0, 3))]],
    }
)
for row in report(table).tolist():
    print(row)
