//! C that reads one weight out of GGUF's blocks, for a `linear` kernel to start from.

use kernelmark_core::DType;

const HALF: &str = "
// The f16 at p, which is finite.
static float half_at(const unsigned char *p) {
    int exponent = p[1] >> 2 & 31, mantissa = (p[1] & 3) << 8 | p[0];
    float size = exponent ? ldexpf(1024 + mantissa, exponent - 25) : ldexpf(mantissa, -24);
    return p[1] & 128 ? -size : size;
}
";

const BITS: &str = "
// The `count` bits of element j. Each run of `width` bytes holds `width` elements in its lowest bits,
// the next `width` above those, and so on.
static int bits(const unsigned char *p, int count, int width, int j) {
    int run = j / width, per_byte = 8 / count;
    return p[run / per_byte * width + j % width] >> run % per_byte * count & ((1 << count) - 1);
}
";

const SIX_BITS: &str = "int g = j / 32;
int scale = g < 4 ? b[4 + g] & 63 : (b[8 + g] & 15) | b[g] >> 6 << 4;
int minimum = g < 4 ? b[8 + g] & 63 : b[8 + g] >> 4 | b[4 + g] >> 6 << 4;
";

/// The statements that return element `j` of the block at `b`.
fn element(format: DType) -> Option<String> {
    let with_six_bits = |code: &str| {
        format!("{SIX_BITS}return half_at(b) * scale * {code} - half_at(b + 2) * minimum;")
    };
    let statements = match format {
        DType::F16 => "return half_at(b);",
        DType::BF16 => {
            "union { unsigned word; float value; } wide = {(unsigned)b[1] << 24 | b[0] << 16};
return wide.value;"
        }
        DType::Q8_0 => "return half_at(b) * (signed char)b[2 + j];",
        DType::Q4_0 => "return half_at(b) * (bits(b + 2, 4, 16, j) - 8);",
        DType::Q4_1 => "return half_at(b) * bits(b + 4, 4, 16, j) + half_at(b + 2);",
        DType::Q5_0 => {
            "return half_at(b) * ((bits(b + 6, 4, 16, j) | bits(b + 2, 1, 1, j) << 4) - 16);"
        }
        DType::Q5_1 => {
            "return half_at(b) * (bits(b + 8, 4, 16, j) | bits(b + 4, 1, 1, j) << 4) + half_at(b + 2);"
        }
        DType::Q2K => {
            "int scale = b[j / 16] & 15, minimum = b[j / 16] >> 4;
return half_at(b + 80) * scale * bits(b + 16, 2, 32, j) - half_at(b + 82) * minimum;"
        }
        DType::Q3K => {
            "int scale = (bits(b + 96, 4, 8, j / 16) | bits(b + 104, 2, 4, j / 16) << 4) - 32;
return half_at(b + 108) * scale * ((bits(b + 32, 2, 32, j) | bits(b, 1, 32, j) << 2) - 4);"
        }
        DType::Q4K => return Some(with_six_bits("bits(b + 16, 4, 32, j)")),
        DType::Q5K => {
            return Some(with_six_bits("(bits(b + 48, 4, 32, j) | bits(b + 16, 1, 32, j) << 4)"));
        }
        DType::Q6K => {
            "int scale = (signed char)b[192 + j / 16];
return half_at(b + 208) * scale * ((bits(b, 4, 64, j) | bits(b + 128, 2, 32, j) << 4) - 32);"
        }
        DType::Iq4Nl => {
            "static const int steps[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
return half_at(b) * steps[bits(b + 2, 4, 16, j)];"
        }
        DType::Mxfp4 => {
            "static const int doubled[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
return ldexpf(doubled[bits(b + 1, 4, 16, j)], b[0] - 128);"
        }
        _ => return None,
    };
    Some(statements.to_owned())
}

/// Defines `weight(w, index)`, or nothing for f32.
pub fn reader(format: DType) -> Option<String> {
    let (statements, elements, bytes) =
        (element(format)?, format.format().block_elements, format.size());
    let helpers = [("half_at(", HALF), ("bits(", BITS)];
    let helpers = helpers.iter().filter(|it| statements.contains(it.0)).map(|it| it.1);
    let place = match elements {
        1 => format!("const unsigned char *b = (const unsigned char *)w + index * {bytes};"),
        _ => format!(
            "const unsigned char *b = (const unsigned char *)w + index / {elements} * {bytes};\n\
             int j = index % {elements};"
        ),
    };
    let body: String =
        place.lines().chain(statements.lines()).map(|it| format!("    {it}\n")).collect();
    Some(format!(
        "{}\n// One element of w, whose bytes are {format} as GGUF stores it.\n\
         static float weight(const void *w, long long index) {{\n{body}}}\n",
        helpers.collect::<String>()
    ))
}
