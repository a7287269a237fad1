//! Phrases that several findings share.

/// `41,000`, or `about 41,000` for an estimate, which keeps two digits.
pub fn count(value: f64, is_exact: bool) -> String {
    let unit = if is_exact { 1.0 } else { 10_f64.powf((value.max(1.0).log10().floor() - 1.0).max(0.0)) };
    let digits = format!("{:.0}", (value / unit).round() * unit);
    let mut text = String::from(if is_exact { "" } else { "about " });
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `a`, `a and b`, or `a, b and c`.
pub fn listed(items: &[impl AsRef<str>]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// What makes vLLM's replies say where the time went.
pub const VLLM_FLAGS: &str =
    "`--enable-force-include-usage --enable-prompt-tokens-details --enable-per-request-metrics`";
