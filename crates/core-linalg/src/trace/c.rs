//! What all exported C shares: the names that it may take, and the compilers that it refuses.

use super::TraceError;

/// The start of every source. Its checks of NaN and its tolerances need IEEE doubles.
const PRELUDE: &str = r#"#include <float.h>
#include <math.h>

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(_M_FP_FAST) \
    || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "This code needs IEEE arithmetic: compile it without -ffast-math and its parts."
#endif
#if DBL_MANT_DIG < 53 || DBL_MAX_EXP < 1024
#error "This code needs a double of 64 bits."
#endif
extern char covalue_needs_constants_to_be_doubles[sizeof 0.1 == sizeof(double) ? 1 : -1];

"#;

/// Of C99 to C23, and of GNU C.
const KEYWORDS: &str = "alignas alignof asm auto bool break case char const constexpr continue \
    default do double else enum extern false float for goto if inline int linux long main nullptr \
    register restrict return short signed sizeof static static_assert struct switch thread_local \
    true typedef typeof typeof_unqual union unix unsigned void volatile while";

/// The functions of `<math.h>` and `<complex.h>`. Each has twins that end in `f` and `l`.
const MATHEMATICS: &str = "acos acosh acospi asin asinh asinpi atan atan2 atan2pi atanh atanpi \
    cabs cacos cacosh canonicalize carg casin casinh catan catanh cbrt ccos ccosh ceil cexp cimag \
    clog conj copysign cos cosh cospi cpow cproj creal csin csinh csqrt ctan ctanh drem erf erfc \
    exp exp10 exp2 expm1 fabs fadd fdim fdiv ffma finite floor fma fmax fmaximum fmin fminimum \
    fmod fmul frexp fsqrt fsub gamma hypot ilogb isinf isnan j0 j1 jn ldexp lgamma llogb llrint \
    llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter nextdown \
    nexttoward nextup pow pow10 pown powr remainder remquo rint rootn round roundeven rsqrt scalb \
    scalbln scalbn significand sin sincos sinh sinpi sqrt tan tanh tanpi tgamma trunc y0 y1 yn";

/// The rest of `<math.h>`, and the other functions of the C library, which a namesake would replace
/// in the whole program.
const LIBRARY: &str = "DECIMAL_DIG HUGE HUGE_VAL HUGE_VALF HUGE_VALL INFINITY MAXFLOAT NAN NULL \
    fpclassify isfinite isgreater isgreaterequal isless islessequal islessgreater isnormal \
    isunordered lgamma_r math_errhandling signbit signgam \
    abort abs aligned_alloc alloca assert atexit atof atoi atol atoll bcmp bcopy bsearch bzero \
    calloc clock close div errno exit fclose feof ferror fflush ffs fgetc fgets fopen fork fprintf \
    fputc fputs fread free fscanf fseek ftell fwrite getc getchar getenv index isalnum isalpha \
    isascii isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper isxdigit labs \
    ldiv llabs lldiv longjmp malloc memchr memcmp memcpy memmove memset open perror printf putc \
    putchar puts qsort raise rand read realloc remove rename rewind rindex scanf setjmp signal \
    snprintf sprintf srand sscanf stderr stdin stdout strcat strchr strcmp strcpy strcspn strdup \
    strerror strftime strlen strncat strncmp strncpy strpbrk strrchr strspn strstr strtod strtok \
    strtol system time tolower toupper vfprintf vprintf vsnprintf vsprintf write";

/// How the macros of the two headers begin.
const MACRO_PREFIXES: [&str; 6] = ["DBL_", "FLT_", "FP_", "LDBL_", "MATH_", "M_"];

/// Requires a name that an exported function can have: an identifier that C has not taken.
pub fn check_name(name: &str) -> Result<(), TraceError> {
    let is_identifier = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_in = |words: &str, name: &str| words.split(' ').any(|word| word == name);
    let is_macro = |prefix: &&str| {
        name.strip_prefix(prefix).is_some_and(|rest| !rest.starts_with(char::is_lowercase))
    };
    let is_taken = [KEYWORDS, MATHEMATICS, LIBRARY].iter().any(|words| is_in(words, name))
        || name.strip_suffix(['f', 'l']).is_some_and(|stem| is_in(MATHEMATICS, stem))
        || MACRO_PREFIXES.iter().any(is_macro)
        || ["double_t", "float_t"].contains(&name);
    if is_identifier && !is_taken { Ok(()) } else { Err(TraceError::NotAnIdentifier(name.into())) }
}

/// One source from several, which begins with the headers that they need and the checks of the
/// compiler. A part that is itself such a source loses its own copy of these.
pub fn source<Part: AsRef<str>>(parts: &[Part]) -> String {
    let bodies: Vec<_> = parts.iter().map(|part| part.as_ref().replace(PRELUDE, "")).collect();
    PRELUDE.to_owned() + &bodies.join("\n")
}
