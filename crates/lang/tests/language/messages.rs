use latentfem_lang::Source;

use crate::{holding, read};

fn explain(source: &Source) -> String {
    let error = read(source).unwrap_err();
    source.explain(&error.place, &error.fault.to_string())
}

#[test]
fn a_message_shows_the_line_and_marks_the_fault() {
    let expected = "\
error: unknown function `sine`; did you mean `sin`? the choices are exp, log, sqrt, abs, sin, cos, \
tan, asin, acos, atan, sinh, cosh, tanh, erf, step, floor, ln, log10, sech, sign, min, max, mod, \
interp, d, grad, div, lap, next, eye, zeros, ones, diag, transpose, chol, sum, noise, decode, learn
 --> p.toml:5:16
  |
5 | initial = 'π + sine(x)'
  |                ^^^^^^^ fields.u.initial";
    assert_eq!(explain(&holding("π + sine(x)")), expected);
}

#[test]
fn a_fault_in_a_setting_is_blamed_on_the_setting() {
    let mut source = holding("0");
    source.set("method.cels=4");
    let message = explain(&source);
    assert!(message.starts_with("error: unknown key `cels`; did you mean `cells`?"), "{message}");
    assert!(message.ends_with("note: in --set method.cels=4"), "{message}");
}

#[test]
fn each_fault_marks_its_own_part_of_the_formula() {
    let cases = [
        ("2x", "x", "expected an operator or the end (write 2*x for 2x, and 0.5 for 0,5)"),
        ("1 + * 2", "*", "expected a number, a name or `(`"),
        ("(1 + 2]", "]", "expected an operator or `)`"),
        ("1.2.3", "1", "expected a number such as 0.5 or 1e-3"),
        ("1 + c", "c", "unknown name `c`; the choices are a, b, u, x, t, pi"),
        ("u_y", "u_y", "unknown axis of [domain] `y`; the choices are x"),
        ("1 + mod(x)", "mod(x)", "write it as mod(a, b)"),
        ("[1, 2][2]", "2", "this must be an index in range, counted from 0"),
        ("noise(-1)", "-1", "this must be a standard deviation, zero or more"),
        ("noise(1, length=1, matern=2)", "2", "this must be 0.5, 1.5 or 2.5"),
        (
            "1 + [1, 2]*[1, 2, 3]",
            "[1, 2]*[1, 2, 3]",
            "the shapes [2] and [3] do not fit together; `@` multiplies matrices",
        ),
        (
            "x + sqrt(-1)",
            "sqrt(-1)",
            "this is not a finite number; look for a division by zero or the root of a negative",
        ),
    ];
    for (text, marked, message) in cases {
        let error = read(&holding(text)).unwrap_err();
        assert_eq!(
            (&text[error.place.span.unwrap()], &error.fault.to_string()[..]),
            (marked, message)
        );
    }
}

#[test]
fn names_are_neither_circular_nor_taken_twice() {
    for (text, message) in [
        ("parameters = { p = 'q', q = '2*p' }", "parameters.p: `p` is defined in terms of itself"),
        ("parameters.t = 1", "parameters.t: `t` already names time; choose another name"),
    ] {
        assert_eq!(read(&Source::new("", text)).unwrap_err().to_string(), message);
    }
}

#[test]
fn choices_that_hold_commas_are_told_apart() {
    let listed = latentfem_lang::choices("depth", &["Time, GMT", "RH"]);
    assert_eq!(listed, "the choices are `Time, GMT`, `RH`");
}

#[test]
fn what_pasting_left_in_a_file_is_named() {
    for (text, cause) in [
        ("[fields.u]\nequation = “u_t = 0”\n", "curly quotes"),
        ("[parameters]\r\nk\u{a0}= 1\r\n", "no-break"),
        ("```toml\n[parameters]\n```\n", "remove the lines of ```"),
        ("[parameters]\rk = 1\r", "lone carriage return"),
        ("[data.log]\nfile = \"C:\\Users\\a.csv\"\n", "single quotes"),
        ("[data.log]\nfile = \"data\\log.csv\"\n", "single quotes"),
        ("[parameters]\r\nk = 1\r\nk = '“' # “\r\n", "duplicate key"),
    ] {
        let message = explain(&Source::new("p.toml", text));
        assert!(message.contains(cause), "{message}");
    }
}
