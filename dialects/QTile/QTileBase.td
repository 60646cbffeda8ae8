//===- QTileBase.td - The qtile dialect and its types ------*- tablegen -*-===//

#ifndef QTILE_BASE_TD
#define QTILE_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def QTile_Dialect : Dialect {
  let name = "qtile";
  let cppNamespace = "::qgemm::qtile";
  let summary = "What a block, a warpgroup or a warp does with tiles";
  let description = [{
    A kernel is a `func.func` that takes M and its buffers. Loops and indices
    are `scf` and `arith` on `i32`. Every warpgroup runs the same code on its
    own fragments, and the few ops that mean the same for one thread as for
    many, such as reading the cluster's id, come from `qthread`.

    Tiling leaves a plain, synchronous loop. Each later pass replaces one
    convenience with what the hardware has: scaled products with promotions,
    blocking copies with rings, a blocking `mma` with an issue and a wait.

    Rows and columns of a fragment are the tensor cores' own. Whether they are
    M and N, or N and M, matters only to the `store`.
  }];
  let dependentDialects = ["::qgemm::QGemmDialect"];
  let useDefaultTypePrinterParser = 1;
}

class QTile_Type<string name, string typeMnemonic> : TypeDef<QTile_Dialect, name> {
  let mnemonic = typeMnemonic;
  let genVerifyDecl = 1;
}

def QTile_GlobalType : QTile_Type<"Global", "global"> {
  let summary = "A row-major matrix in global memory, or a stack of them";
  let description = [{
    `alignment` bytes divide its address and its strides. A `?` side follows
    M. A `constant` matrix may be read before the previous kernel ends.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "::mlir::Type":$elementType, "int":$alignment,
                        "bool":$constant);
  let assemblyFormat = [{
    `<` custom<Shape>($shape, $elementType) `,` `align` $alignment
    `` custom<Constant>($constant) `>`
  }];
  let extraClassDeclaration = [{
    bool isStack() const { return getShape().size() == 3; }
    GlobalType getMatrix() const;
    int getElementBytes() const;
  }];
}

def QTile_SharedType : QTile_Type<"Shared", "shared"> {
  let summary = "A tile in shared memory, or an array of tiles";
  let description = [{
    A tile is cut into row-major slabs that TMA can copy: `swizzle` bytes wide and
    stored as `wgmma` expects, or without a swizzle up to 256 elements wide.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "::mlir::Type":$elementType,
                        DefaultValuedParameter<"int", "0">:$swizzle);
  let assemblyFormat = [{
    `<` custom<Shape>($shape, $elementType) (`,` `swizzle` $swizzle^)? `>`
  }];
  let extraClassDeclaration = [{
    bool isArray() const { return getShape().size() == 3; }
    int64_t getCount() const { return isArray() ? getShape().front() : 1; }
    int64_t getRows() const { return getShape().drop_back().back(); }
    int64_t getColumns() const { return getShape().back(); }
    SharedType getTile() const;
    SharedType getArray(int64_t count) const;

    int getElementBytes() const;
    int64_t getSlabColumns() const;
    int64_t getTileBytes() const;
    int64_t getAlignment() const;
    /// The distance between the tiles of an array.
    int64_t getTileStride() const;
  }];
}

def QTile_FragmentType : QTile_Type<"Fragment", "fragment"> {
  let summary = "A matrix of FP32 or i32 in a warpgroup's registers";
  let description = [{
    `64 x n` has the layout of a `wgmma` accumulator, 16 rows to a warp. In
    `64 x 1` and `1 x n`, a thread holds the values of its rows or columns.
    Integers are written `64x128xi32`.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "bool":$isInteger);
  let assemblyFormat = "`<` custom<Sides>($rows, $columns, $isInteger) `>`";
  let extraClassDeclaration = [{
    /// The rows of one `wgmma`, and a warp's share of them.
    static constexpr int64_t height = 64;
    static constexpr int64_t warpHeight = 16;

    bool isFull() const { return getRows() > 1 && getColumns() > 1; }
    int64_t getWarpBytes() const { return warpHeight * getColumns() * 4; }
    ::mlir::Type getElementType() const;
    /// The same shape in FP32, or in integers.
    FragmentType getReal() const { return get(getContext(), getRows(), getColumns(), false); }
    FragmentType getInteger() const { return get(getContext(), getRows(), getColumns(), true); }
  }];
}

def QTile_OperandType : QTile_Type<"Operand", "operand"> {
  let summary = "64 rows of decoded weights in a warpgroup's registers";
  let description = [{ It has the layout of a `wgmma`'s register operand. }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape, "::mlir::Type":$elementType);
  let assemblyFormat = "`<` custom<Shape>($shape, $elementType) `>`";
  let extraClassDeclaration = [{
    int64_t getColumns() const { return getShape().back(); }
    int getElementBits() const { return static_cast<int>(getElementType().getIntOrFloatBitWidth()); }
    int64_t countRegisters() const { return getColumns() * getElementBits() / 64; }
  }];
}

def QTile_RunType : TypeDef<QTile_Dialect, "Run"> {
  let mnemonic = "run";
  let summary = "16 neighbours in a row, as FP32 in one thread's registers";
  let description = [{
    Each thread has a run of its own, whose first column is a multiple of 16.
  }];
  let extraClassDeclaration = [{
    static constexpr int length = 16;
  }];
}

def QTile_RingType : QTile_Type<"Ring", "ring"> {
  let summary = "The full and empty barriers of `depth` slots";
  let description = [{
    A cursor, an `i32` that starts at zero, names a slot and the parity of the
    trip round the ring.
  }];
  let parameters = (ins "int":$depth);
  let assemblyFormat = "`<` $depth `>`";
}

def QTile_MailboxesType : QTile_Type<"Mailboxes", "mailboxes"> {
  let summary = "Barriers that count the bytes sent to a block, each used once";
  let parameters = (ins "int":$count);
  let assemblyFormat = "`<` $count `>`";
}

def QTile_Matrix : Type<
    And<[QTile_GlobalType.predicate,
         CPred<"!::llvm::cast<::qgemm::qtile::GlobalType>($_self).isStack()">]>,
    "one matrix in global memory", "::qgemm::qtile::GlobalType">;

def QTile_Tile : Type<
    And<[QTile_SharedType.predicate,
         CPred<"!::llvm::cast<::qgemm::qtile::SharedType>($_self).isArray()">]>,
    "one tile in shared memory", "::qgemm::qtile::SharedType">;

def QTile_TileOrOperand : AnyTypeOf<[QTile_Tile, QTile_OperandType]>;

def QTile_Accumulator : Type<
    And<[QTile_FragmentType.predicate,
         CPred<"::llvm::cast<::qgemm::qtile::FragmentType>($_self).isFull()">]>,
    "a 64 x n fragment", "::qgemm::qtile::FragmentType">;

def QTile_Reals : Type<
    And<[QTile_Accumulator.predicate,
         CPred<"!::llvm::cast<::qgemm::qtile::FragmentType>($_self).getIsInteger()">]>,
    "a 64 x n fragment of FP32", "::qgemm::qtile::FragmentType">;

def QTile_Values : AnyTypeOf<[QTile_Reals, QTile_RunType]>;

// Defined by the qgemm dialect, whose ODS would be generated twice if included.
def QTile_BlockAttr : Attr<CPred<"::llvm::isa<::qgemm::BlockAttr>($_self)">,
                           "a #qgemm.block"> {
  let storageType = "::qgemm::BlockAttr";
  let returnType = "::qgemm::Blocking";
  let convertFromStorage = "$_self.getBlocking()";
  let constBuilderCall = "::qgemm::BlockAttr::get($_builder.getContext(), $0)";
}

#endif // QTILE_BASE_TD
