import pytest

from processes.child import run_python

pytest.importorskip("jax")


# Once JAX has computed anything, it warns at every fork, in whichever test that comes.
def test_jax_arrays():
    run_python(
        """
        import jax
        import jax.numpy as jnp
        import pytest
        from inputs.checks import MSE, address, reads_as, refused

        for dtype in "bool", "int32", "float16", "bfloat16", "float32":
            clean = np.array([[1, 0], [2, 3]], "float32" if dtype == "bfloat16" else dtype)
            array = jnp.asarray(clean, dtype)
            reads_as(array, clean)
            reads_as(list(array), clean)
            assert address(array) == array.unsafe_buffer_pointer()
        reads_as(jnp.asarray([1, 2], jnp.float8_e5m2), np.float32([1, 2]))

        refused(jnp.ones(2, jnp.complex64), "complex")
        refused(jax.random.split(jax.random.key(0)), "key")
        for transform in jax.jit, jax.grad, jax.vmap:
            with pytest.raises(TypeError, match="y_pred is being traced by JAX"):
                transform(lambda p: MSE(np.ones(2), p))(jnp.ones(2))
        """
    )
