" `make docs` writes this file from the op table.
runtime! syntax/python.vim
silent! syntax clear pythonBuiltin
syntax keyword lanewiseType bool u8 i8 u16 i16 u32 i32 u64 i64 f16 bf16 f32 f64 c64 c128 u128 u256 int vec2 vec3 vec4 mat2 mat3 mat4 mat tuple Out InOut ReadOnce Const Callable
highlight default link lanewiseType Type
syntax keyword lanewiseFunction abs min max sign cdiv pow popcount clz ctz reverse_bits rotl rotr trunc_div trunc_rem mulhi mulmod addmod submod powmod montmul sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 tanh sinh cosh asinh acosh atanh cbrt erf erfc lgamma hypot floor ceil trunc round fma copysign ldexp nextafter signbit isnan isinf isfinite atomic_add atomic_sub atomic_min atomic_max atomic_and atomic_or atomic_xor atomic_exchange atomic_cas atomic_load atomic_store group_sum group_min group_max group_scan group_any group_all group_broadcast subgroup_size subgroup_lane subgroup_sum subgroup_min subgroup_max subgroup_scan subgroup_broadcast subgroup_shuffle subgroup_ballot subgroup_any subgroup_all clamp divmod len bitcast saturate print mul_wide add_carry sub_borrow frexp complex conj grad value_and_grad stop_gradient with_gradient barrier local_id uniform dot cross length distance normalize mix outer sum any all where eye trace det inv grid groups range ndrange unroll local shared scratch kernel TypeVar overload
highlight default link lanewiseFunction Function
syntax keyword lanewiseConstant inf nan pi
highlight default link lanewiseConstant Constant
let b:current_syntax = "lanewise"
