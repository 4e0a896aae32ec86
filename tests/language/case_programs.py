"""A program for each of the shared cases, under the case's name."""

import bitgrove as bg


@bg.kernel
def _tax(amount):
    tax = amount * 0.15
    return {"tax": tax, "total": amount + tax}


@bg.kernel
def _discount(base_price, discount_rate):
    return {"discounted": base_price * (1 - discount_rate), "amount": base_price * discount_rate}


@bg.kernel
def _interest(principal, rate, years):
    return {"annual": principal * rate, "in_all": principal * rate * years}


@bg.kernel
def _subtotal(items):
    return (items.quantity * items.unit_price).sum()


def array_index(x):
    i, j = bg.index(x, 0), bg.index(x, 1)
    return {"box": i * bg.size(x) + j, "col_major": j * bg.size(x, 0) + i, "sum_ij": i + j}


def cascade_logic(x, y):
    status = bg.when(x > 0, y > 0).then("both positive").when(x > 0).then("x positive")
    status = status.when(y > 0).then("y positive").otherwise("neither positive")
    return {"status": status, "x_positive": x > 0, "y_positive": y > 0}


def cascade_reuse_peephole(birth_year, claiming_age):
    full = (
        bg.when(birth_year <= 1937).then(65)
        .when(birth_year <= 1942).then(65 + (birth_year - 1937) * (2 / 12))
        .when(birth_year <= 1954).then(66)
        .when(birth_year <= 1959).then(66 + (birth_year - 1954) * (2 / 12))
        .otherwise(67)
    )  # fmt: skip
    delayed, early = (
        bg.max([0, 12 * (claiming_age - full)]),
        bg.max([0, 12 * (full - claiming_age)]),
    )
    first, more = bg.min([36, early]), bg.clip(early - 36, 0, 24)
    return {
        "full_retirement_age": full,
        "months_delayed": delayed,
        "months_early": early,
        "months_early_first_36": first,
        "months_early_additional": more,
        "adj": 1 + first * (-5 / 9 * 0.01) + more * (-5 / 12 * 0.01) + delayed * (2 / 3 * 0.01),
    }


def chained_fusion(departments):
    staff = departments.employees
    payroll, top = staff.salary.sum(), staff.salary.max()
    managers, seniors = (
        (staff.role == "manager").sum(),
        bg.count(staff, where=staff.role == "senior"),
    )
    return {
        "total_payroll": payroll,
        "manager_count": managers,
        "senior_employee_count": seniors,
        "max_salary": top,
        "department_summary": bg.record(
            name=departments.name,
            total_payroll=payroll,
            manager_count=managers,
            senior_count=seniors,
            top_salary=top,
        ),
    }


def element_arrays(cube):
    over = cube > 100
    return {
        **dict.fromkeys(["cube", "layer", "row", "cell"], cube),
        "cell_sum": cube.sum(where=over),
        "count_over_limit": over.sum(axis=None),
        "cell_over_limit": over,
    }


def empty_and_null_inputs(regions, adjustment):
    sales = regions.sales.amount.sum()
    total = sales.sum()
    return {"regional_sales": sales, "total_sales": total, "adjusted_total": total + adjustment}


def game_of_life(rows):
    around = sum(rows.shift((p, q), (0, 1)) for p in (-1, 0, 1) for q in (-1, 0, 1) if p or q)
    return {"next_state": bg.where((around == 3) | ((around == 2) & (rows > 0)), 1, 0)}


def hierarchical_complex(regions):
    teams = regions.offices.teams
    staff = teams.employees
    high, senior, top = staff.rating >= 4.5, staff.level == "senior", teams.performance_score >= 0.9
    rate = bg.when(high, senior, top).then(0.30).when(high, top).then(0.20).otherwise(0.05)
    return {
        "employee_bonus": staff.salary * rate,
        "high_performer": high,
        "senior_level": senior,
        "top_team": top,
    }


def input_reference(config):
    return {
        "app_name": config.app_name,
        "all_flags": config.feature_flags,
        "server_hostnames": config.servers.hostname,
        "server_count": bg.size(config.servers),
        "total_ports": config.servers.port.sum(),
    }


def min_max_empty_arrays(regions):
    high, low = regions.sales.amount.max(), regions.sales.amount.min()
    return {
        "region_max": high,
        "region_min": low,
        "region_labels": regions.tags.label,  # the test joins them
        "best_region_sale": high.max(),
        "worst_region_sale": low.min(),
    }


def min_reduce_scope(depts):
    heads = depts.teams.headcount
    return {
        "dept_total": heads.sum(),
        "company_total": heads.sum(axis=None),
        "dept_total_masked": heads.sum(where=heads > 10),
        "big_team": heads > 10,
    }


def mixed_dimensions(numbers, scalar_val, matrix):
    total, cell = numbers.value.sum(), matrix.row.cell
    return {
        "constant": 42,
        "sum_numbers": total,
        "matrix_sums": cell.sum(),
        "mixed_array": [scalar_val, total, cell],
    }


def multi_loop_reduction(items):
    total = items.value.sum()
    half = total * 0.5
    high = items.value.sum(where=items.value > half)
    return {"total_value": total, "half_total": half, "high_value_sum": high}


def multirank_hoisting(batch, global_offset):
    plus = global_offset + 1
    bias, scale = batch.mean + plus, batch.row.scale * 2
    affine = batch.row.col.val * scale + bias
    return {
        "global_offset_plus": plus,
        "batch_bias": bias,
        "row_scale2": scale,
        "elem_affine": affine,
        "row_sum_affine": affine.sum(),
        "batch_total_affine": affine.sum().sum(),
    }


def outer_let(pixels, lights, step):
    place = bg.outer(lights.bx + bg.cos(step * 0.03 + lights.ph) * lights.r)
    light = bg.outer(lights)
    return {"brightness": (light.glow / ((pixels.px - place) ** 2 + 0.01) * light.wr).sum()}


def pairwise_cross(bodies, eps):
    d = bg.cross(bodies.x) - bodies.x
    r = abs(d) + eps
    return {"accel": (bg.cross(bodies.m) * d / (r * r * r)).sum()}


def reduction_broadcast(departments):
    heads = departments.teams.headcount
    return {
        "dept_headcount": heads.sum(),
        "teams_per_dept": heads.count(),
        "avg_headcount_per_dept": heads.mean(),
        "is_above_average_team": heads > heads.mean(),
    }


def roll(cells):
    return {
        "roll_right": cells.roll(1),
        "roll_left": cells.roll(-1),
        "roll_right_clamp": cells.roll(1, mode="clamp"),
        "roll_left_clamp": cells.roll(-1, mode="clamp"),
    }


def schema_imports_broadcasting_with_imports(items):
    taxes = _tax(amount=items.amount)["tax"]
    return {"item_taxes": taxes, "total_tax": taxes.sum()}


def schema_imports_composed_order(item_price, quantity, discount_rate):
    subtotal = item_price * quantity
    discount = _discount(base_price=subtotal, discount_rate=discount_rate)
    return {
        "subtotal": subtotal,
        "price_after_discount": discount["discounted"],
        "discount_amt": discount["amount"],
        "final_total": _tax(amount=discount["discounted"])["total"],
    }


def schema_imports_nested_expressions(amount, rate, periods):
    interest = _interest(principal=amount * 1.05, rate=rate)["annual"]
    total = interest * periods
    return {"interest": interest, "total_over_periods": total, "doubled": total * 2}


def schema_imports_nested_with_reductions(tax_rate_override, orders):
    subtotals = _subtotal(items=orders.items)
    total = subtotals.sum()
    tax = _tax(amount=total)["tax"]
    return {
        "order_subtotals": subtotals,
        "total_before_tax": total,
        "tax_for_all": tax,
        "grand_total": total + tax,
    }


_MODES = {"zero": "fill", "clamp": "clamp", "wrap": "wrap"}


def _shifts(x, axis, directions):
    return {
        f"shift_{direction}_{name}": x.shift(offset, axis, mode=mode)
        for direction, offset in zip(directions, (1, -1), strict=True)
        for name, mode in _MODES.items()
    }


def shift(cells):
    return _shifts(cells, 0, ["right", "left"])


def shift_2d(rows):
    return _shifts(rows, 1, ["cols_right", "cols_left"]) | _shifts(
        rows, 0, ["rows_down", "rows_up"]
    )


def tuples(x):
    items = [1, 2, 3, x]
    return {
        "tuple": items,
        "max_1": bg.max(items),
        "max_2": bg.max([*items, 1000]),
        "min_1": bg.min(items),
        "min_2": bg.min([*items, -100]),
    }


def tuples_and_arrays(points):
    large = points.x > 100
    selected = bg.where(large, points.x, points.y)
    final = bg.max([selected, points.x])
    return {
        "selected_value": selected,
        "final_value_per_point": final,
        "grand_total": final.sum(),
        "x_is_large": large,
    }


def us_tax_2024(income, state_rate, local_rate, retirement_contrib, filing_status, statuses):
    brackets, base = statuses.rates, bg.maximum(income, 1)
    taxable = bg.maximum(income - statuses.std, 0)
    top = bg.where(brackets.hi == -1, 100_000_000_000, brackets.hi)
    federal = (bg.clip(taxable - brackets.lo, 0, top - brackets.lo) * brackets.rate).sum()
    marginal = brackets.rate.sum(where=(brackets.lo <= taxable) & (taxable < top))
    fica = bg.minimum(income, 168_600) * 0.062 + income * 0.0145
    fica += bg.maximum(income - statuses.addl_threshold, 0) * 0.009
    total = federal + fica + income * state_rate + income * local_rate
    summary = bg.record(
        filing_status=statuses.name,
        federal={"marginal": marginal, "effective": federal / base, "tax": federal},
        fica={"effective": fica / base, "tax": fica},
        state={"marginal": state_rate, "effective": state_rate, "tax": income * state_rate},
        local={"marginal": local_rate, "effective": local_rate, "tax": income * local_rate},
        total={"effective": total / base, "tax": total},
        after_tax=income - total,
        retirement_contrib=retirement_contrib,
        take_home=income - total - retirement_contrib,
    )
    return {"summary": summary}
